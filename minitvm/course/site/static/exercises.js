// Brings a lesson's exercises to life. `templates/exercise.html` has their elements.
import { Editor } from "./editor.js";
import * as python from "./python.js";
import { answerTo, areCurrent, beforeReset, follow, hasPassed, isUnsaved, saveAnswer, saveBeforeReset, savePass } from "./storage.js";

// The lesson as `minitvm init` hands it out, the key of each cell that can be edited, and the size of Python.
const { name, notebook, keys, bytes } = JSON.parse(document.querySelector("#lesson").textContent);

const CHANGED = "This code, or code above that it uses, has changed since it passed. Check it again.";

/** List the notebook's cells, with the learner's answers in them. */
function answeredCells() {
  return notebook.cells.map((cell, i) => ({ ...cell, source: (keys[i] && answerTo(keys[i])) ?? cell.source }));
}

function download() {
  const text = JSON.stringify({ ...notebook, cells: answeredCells() }, null, 1);
  const href = URL.createObjectURL(new Blob([text], { type: "application/x-ipynb+json" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
}

class Exercise {
  constructor(element) {
    this.part = (name) => element.querySelector(`[data-part=${name}]`);
    this.key = element.dataset.key;
    this.index = keys.indexOf(this.key);
    this.starter = notebook.cells[this.index].source;
    this.replaced = beforeReset(this.key); // The code that Reset or another tab has taken away.
    this.praised = null; // The answers that the report on show has passed.
    const isCode = notebook.cells[this.index].cell_type === "code";
    const attributes = { "aria-label": `Your answer to ${this.key}`, "aria-describedby": this.part("keys").id };
    const events = { onEdit: () => this.save(), onRun: isCode ? () => this.check() : null };
    this.editor = new Editor(this.part("editor"), answerTo(this.key) ?? this.starter, attributes, events);

    const actions = {
      check: () => this.check(),
      stop: () => (python.stop(), this.part("check").focus()),
      reset: () => this.reset(),
      undo: () => ((this.editor.code = this.replaced), this.editor.view.focus()),
      indent: () => this.editor.indent(true),
      outdent: () => this.editor.indent(false),
      download,
    };
    for (const [name, action] of Object.entries(actions)) this.part(name).onclick = action;
    follow(() => this.update());
  }

  save() {
    if (this.isReplacing) return;
    this.replaced = null;
    saveAnswer(this.key, this.editor.code === this.starter ? null : this.editor.code);
    saveBeforeReset(this.key, null);
  }

  reset() {
    if (this.editor.code === this.starter) return;
    const code = this.editor.code;
    this.replaced = null;
    this.replace(this.starter, "This is the starter again.");
    saveAnswer(this.key, null);
    saveBeforeReset(this.key, code);
  }

  /** Put other code in the editor, and offer to bring back what the learner last typed here. */
  replace(code, reason) {
    if (code === this.editor.code) return;
    this.replaced ??= this.editor.code;
    this.isReplacing = true;
    this.editor.code = code;
    this.isReplacing = false;
    this.part("reason").textContent = reason;
    this.part("result").replaceChildren();
  }

  /** Agree with storage. A ✗ stays in sight while the learner mends the code, but a ✓ does not. */
  update() {
    this.replace(answerTo(this.key) ?? this.starter, "Another tab has changed this code.");
    if (this.praised && !areCurrent(this.praised)) {
      this.praised = null;
      this.part("result").replaceChildren();
      this.part("status").textContent = CHANGED;
    }
    if (hasPassed(this.key) && this.part("status").textContent === CHANGED) this.part("status").textContent = "";
    this.part("passed").hidden = !hasPassed(this.key);
    this.part("unsaved").hidden = !isUnsaved(this.key);
    this.part("replaced").hidden = this.replaced === null;
  }

  async check() {
    const status = this.part("status");
    if (python.isBusy()) {
      if (this.part("progress").hidden) status.textContent = "Another cell is running. Wait for it, or press Stop.";
      return;
    }
    const answers = Object.fromEntries(keys.filter(Boolean).map((key) => [key, answerTo(key)]));
    const cells = answeredCells()
      .slice(0, this.index + 1)
      .flatMap((cell, i) => (cell.cell_type === "code" ? [{ code: cell.source, key: keys[i] }] : []));
    this.praised = null;
    this.part("result").replaceChildren();
    this.part("needs-jupyter").hidden = true;
    this.setBusy(true);
    status.textContent = "Loading Python…";
    const result = await python.run(cells, (progress) => this.showProgress(progress));
    this.setBusy(false);
    this.showResult(result, answers);
  }

  setBusy(isBusy) {
    document.body.classList.toggle("busy", isBusy);
    this.part("progress").hidden = !isBusy;
    this.part("progress").removeAttribute("value");
  }

  showProgress(progress) {
    const isDownloading = progress.bytes < bytes;
    if (isDownloading) this.part("progress").value = progress.bytes / bytes;
    else this.part("progress").removeAttribute("value");
    const words = isDownloading ? `Downloading Python (${Math.round(bytes / 1e6)} MB)…` : progress.running ? "Running…" : "Starting Python…";
    if (this.part("status").textContent !== words) this.part("status").textContent = words;
  }

  /** `answers` are as they were when the run began. The learner may have typed since. */
  showResult({ reply, overflow, failure, stopped }, answers) {
    const result = this.part("result");
    this.part("status").textContent = stopped ? "Stopped." : failure ? `Python failed: ${failure}. Your code is kept. Try again.` : "";
    if (overflow) {
      result.append(document.querySelector("#overflow").content.cloneNode(true));
      const lines = (answers[this.key] ?? this.starter).split("\n");
      const textContent = overflow.map((n) => `Line ${n} of your code: ${lines[n - 1].trim()}`).join("\n");
      result.append(Object.assign(document.createElement("pre"), { className: "output", textContent }));
    } else if (reply) {
      result.innerHTML = reply.html;
      if (!reply.html) this.part("status").textContent = "Done. It printed nothing.";
      this.part("needs-jupyter").hidden = !/ModuleNotFoundError|needs llvmlite/.test(reply.html);
      if (reply.passed) this.praised = Object.fromEntries(reply.uses.map((key) => [key, answers[key]]));
    }
    // A verdict on older code must not take away a ✓ that another tab has earned since.
    if ((reply || overflow) && areCurrent(this.praised ?? answers)) savePass(this.key, this.praised);
    this.update();
  }
}

document.body.classList.add("live");
document.querySelectorAll("[data-key]").forEach((element) => new Exercise(element));
document.querySelector("#download").onclick = download;
