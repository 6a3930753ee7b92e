// An editor for Python or for prose. The page's import map says where CodeMirror's modules are.
import { defaultKeymap, history, historyKeymap, indentLess, indentMore, indentWithTab } from "@codemirror/commands";
import { python } from "@codemirror/lang-python";
import { bracketMatching, indentOnInput, indentUnit, syntaxHighlighting } from "@codemirror/language";
import { EditorView, keymap, lineNumbers } from "@codemirror/view";
import { tagHighlighter, tags } from "@lezer/highlight";

// Pygments' classes, so that an editor has the colours of the other cells.
const COLOURS = tagHighlighter([
  { tag: [tags.keyword, tags.bool, tags.null], class: "k" },
  { tag: tags.string, class: "s" },
  { tag: tags.number, class: "mi" },
  { tag: [tags.function(tags.definition(tags.variableName)), tags.definition(tags.className)], class: "nf" },
  { tag: tags.comment, class: "c1" },
]);

export class Editor {
  /** `attributes` name it for a screen reader. With no `onRun`, it holds prose. */
  constructor(parent, code, attributes, { onEdit, onRun }) {
    const run = () => (onRun?.(), true);
    const keys = [{ key: "Shift-Enter", run }, { key: "Mod-Enter", run }, indentWithTab, ...defaultKeymap, ...historyKeymap];
    const extensions = [
      onRun ? [python(), syntaxHighlighting(COLOURS), lineNumbers(), bracketMatching()] : EditorView.lineWrapping,
      [indentUnit.of("    "), indentOnInput(), history(), keymap.of(keys)],
      EditorView.contentAttributes.of(attributes),
      EditorView.updateListener.of((update) => update.docChanged && onEdit()),
    ];
    this.view = new EditorView({ parent, doc: code, extensions });
  }

  get code() {
    return this.view.state.doc.toString();
  }

  set code(insert) {
    this.view.dispatch({ changes: { from: 0, to: this.view.state.doc.length, insert } });
  }

  /** Do as Tab or Shift+Tab would, for a phone, which has neither. */
  indent(isDeeper) {
    (isDeeper ? indentMore : indentLess)(this.view);
    this.view.focus();
  }
}
