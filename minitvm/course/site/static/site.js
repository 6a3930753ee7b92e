// Brings views and quizzes to life. `Drawn`, in positions.py, describes a view's data.
"use strict";

const PLAY_MILLISECONDS = 1200;

/** List a level of the tree. JavaScript keeps whole-number keys in order. */
function optionsOf(level) {
  return Object.entries(level).map(([number, [name, next]]) => ({ number: +number, name, next }));
}

/** Find the wanted option by its name, or else the nearest that was drawn. */
function closest(options, wanted) {
  const distance = (option) => Math.abs(option.number - wanted.number);
  const named = options.filter((option) => option.name === wanted.name);
  return (named.length ? named : options).reduce((a, b) => (distance(b) < distance(a) ? b : a));
}

/** One control. It offers only what was drawn, and remembers what the reader last asked for. */
class Control {
  constructor(element, start, redraw) {
    this.input = element.querySelector("input, select");
    this.readout = element.querySelector(".readout");
    this.wanted = { number: start };
    this.input.addEventListener("input", () => {
      this.wanted = this.options[this.input.type === "checkbox" ? +this.input.checked : this.input.value];
      redraw();
    });
    const button = element.querySelector("button");
    if (button) addPlayer(button, this.input);
  }

  /** Offer a level of the tree, and return the level under the option that is chosen. */
  offer(level) {
    const { input, readout } = this;
    const options = optionsOf(level);
    const chosen = closest(options, this.wanted);
    if (input.type === "checkbox") {
      input.checked = chosen.number === 1;
    } else if (input.type === "range") {
      input.max = options.length - 1;
      input.value = options.indexOf(chosen);
      input.setAttribute("aria-valuetext", chosen.name);
      readout.textContent = chosen.name;
      readout.style.width = `${Math.max(...options.map(({ name }) => name.length)) + 1}ch`;
    } else {
      if (level !== this.level) {
        input.replaceChildren(...options.map(({ name }, i) => new Option(name, i)));
      }
      input.value = options.indexOf(chosen);
    }
    input.disabled = options.length === 1;
    Object.assign(this, { level, options });
    return chosen.next;
  }
}

/** Make a button step a slider to its end. At the end, it starts again from the beginning. */
function addPlayer(button, slider) {
  let timer = null;
  const atEnd = () => slider.value === slider.max;
  const pause = () => {
    clearInterval(timer);
    timer = null;
    button.textContent = "Play";
  };
  const step = () => {
    slider.value = atEnd() ? 0 : slider.valueAsNumber + 1;
    slider.dispatchEvent(new Event("input"));
  };
  slider.addEventListener("input", () => atEnd() && pause());
  button.addEventListener("click", () => {
    if (timer) return pause();
    timer = setInterval(step, PLAY_MILLISECONDS);
    button.textContent = "Pause";
    step();
  });
}

/** Replace a picture. On a narrow screen, it stays scrolled to where the reader was looking. */
function swap(panel, html) {
  const scrollers = () => [...panel.querySelectorAll(".mt-scroll, .mt-plot")];
  const offsets = scrollers().map((scroller) => scroller.scrollLeft);
  panel.innerHTML = html;
  scrollers().forEach((scroller, i) => offsets[i] && (scroller.scrollLeft = offsets[i]));
}

function startView(view) {
  const { start, tree, pictures, pieces } = JSON.parse(view.querySelector("script").textContent);
  const panel = view.querySelector(".mt-panel");
  const elements = [...view.querySelectorAll(".control")];
  const controls = elements.map((element, i) => new Control(element, start[i], redraw));

  function redraw() {
    const picture = controls.reduce((level, control) => control.offer(level), tree);
    swap(panel, pictures[picture].map((piece) => pieces[piece]).join(""));
  }

  redraw();
  view.querySelector(".controls").hidden = false;
}

function startQuiz(quiz) {
  const reply = quiz.querySelector("[role=status]");
  // An arrow key chooses each option that it passes, so choosing must not be answering.
  quiz.addEventListener("change", () => reply.replaceChildren());
  quiz.addEventListener("submit", (event) => {
    event.preventDefault();
    reply.innerHTML = quiz.elements.option.value;
  });
  quiz.querySelector("button").disabled = false;
}

document.querySelectorAll(".view").forEach(startView);
document.querySelectorAll(".quiz").forEach(startQuiz);
// A browser loads neither modules nor workers into a page that was opened as a file.
document.body.classList.toggle("file", location.protocol === "file:");
