// Runs Python beside the page, so that the page never freezes and can always stop it.
// It gets one request at a time, and posts its progress and then a reply: see python.js.

const MAX_HEAP = 256 * 2 ** 20;
let python; // A promise of it.
let lastWords = ""; // What Pyodide writes when it dies. An answer's printing never comes here.

/** Report each download as it comes, and its failure, after which Pyodide would wait for ever. */
function countDownloads() {
  const plainFetch = fetch;
  let bytes = 0;
  const countedFetch = async (url, options) => {
    // The server is asked whether a cached copy is current, so that old checks never judge.
    const response = await plainFetch(url, { ...options, cache: "no-cache" });
    if (!response.ok) throw new Error(`${url} gave the status ${response.status}`);
    const write = (chunk) => postMessage({ bytes: (bytes += chunk.length) });
    await response.clone().body.pipeTo(new WritableStream({ write }));
    return response;
  };
  self.fetch = (...request) => countedFetch(...request).catch((error) => postMessage({ failure: String(error) }));
}

async function start() {
  countDownloads();
  const libraries = fetch("libraries.zip").then((response) => response.arrayBuffer());
  const [{ loadPyodide }, wasm] = await Promise.all([import("./pyodide.js"), import("./pyodide.asm.js")]);
  const loading = loadPyodide({
    indexURL: new URL(".", location).href,
    createPyodideModule: wasm.default,
    stdout: (line) => (lastWords += `${line}\n`),
  });
  const [pyodide, archive] = await Promise.all([loading, libraries]);
  pyodide.unpackArchive(archive, "zip", { extractDir: pyodide.runPython("import site; site.getsitepackages()[0]") });
  const { respond } = pyodide.pyimport("minitvm.course.site.checking");
  return { respond, heap: () => pyodide._module.HEAP8.length };
}

self.onmessage = async ({ data: cells }) => {
  try {
    const { respond, heap } = await (python ??= start());
    postMessage({ running: true });
    const reply = JSON.parse(respond(JSON.stringify(cells)));
    // The heap never shrinks, and the checks measure an answer's memory by its growth.
    postMessage({ reply, isSpent: heap() > MAX_HEAP });
  } catch (error) {
    // A recursion through C, as through `sum` or `map`, can fill the browser's stack before Python
    // notices. Pyodide then ends, and writes the innermost lines that were running.
    const isOverflow = /call stack|recursion/i.test(error.message) && error.pyodide_fatal_error;
    const lines = lastWords.matchAll(new RegExp(`File "${cells.at(-1).key}", line (\\d+)`, "g"));
    postMessage(isOverflow ? { overflow: [...new Set([...lines].map(([, line]) => +line))] } : { failure: String(error) });
  }
};
