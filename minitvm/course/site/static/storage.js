// The learner's answers and ✓s, in the browser's local storage. Every change is written at once,
// and every tab follows it, so no tab can overwrite what it has not seen.

// Sites under different paths of one host share their storage.
const PREFIX = `minitvm ${new URL(".", location).pathname} `;
const unsaved = new Map(); // What storage refused, because it is full or forbidden.

function read(name) {
  try {
    return unsaved.has(name) ? unsaved.get(name) : JSON.parse(localStorage.getItem(PREFIX + name));
  } catch {
    return null;
  }
}

function write(name, value) {
  unsaved.set(name, value);
  for (const [name, value] of unsaved) {
    try {
      if (value === null) localStorage.removeItem(PREFIX + name);
      else localStorage.setItem(PREFIX + name, JSON.stringify(value));
      unsaved.delete(name);
    } catch {
      // It stays in `unsaved`, and the next write tries it again.
    }
  }
  dispatchEvent(new Event("storage"));
}

/** Return the learner's code for a cell, or null while it is the starter. */
export const answerTo = (key) => read(`answer ${key}`);

export const saveAnswer = (key, code) => write(`answer ${key}`, code);

/** Return the code that Reset took away, until the cell is next edited. */
export const beforeReset = (key) => read(`reset ${key}`);

export const saveBeforeReset = (key, code) => write(`reset ${key}`, code);

/** Keep a ✓ with the answers that earned it, by key. Null takes it away. */
export const savePass = (key, answers) => write(`passed ${key}`, answers);

export const areCurrent = (answers) => Object.entries(answers).every(([key, code]) => answerTo(key) === code);

export function hasPassed(key) {
  const answers = read(`passed ${key}`);
  return answers !== null && areCurrent(answers);
}

export const isUnsaved = (key) => [`answer ${key}`, `passed ${key}`].some((name) => unsaved.get(name));

/** Call a function now, and after any change in any tab. A tab that slept has missed some. */
export function follow(update) {
  for (const event of ["storage", "pageshow", "focus"]) addEventListener(event, update);
  update();
}

addEventListener("beforeunload", (event) => [...unsaved.values()].some(Boolean) && event.preventDefault());
