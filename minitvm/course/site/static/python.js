// The page's end of worker.js. There is one worker, which starts with the first check.

let worker = null;
let finish = null; // Ends the run that is under way, if there is one.

export const isBusy = () => finish !== null;

export const stop = () => finish?.({ stopped: true });

/**
 * Run the last of some cells. The result has one of `reply`, `overflow`, `failure` and `stopped`.
 * Meanwhile `onProgress` gets the `bytes` downloaded so far, and then `running`.
 */
export async function run(cells, onProgress) {
  const isUsed = worker !== null;
  const result = await runOnce(cells, onProgress);
  // Freeing what an earlier run left behind can overflow the stack too, and is no fault of this one.
  return result.overflow && isUsed ? runOnce(cells, onProgress) : result;
}

function runOnce(cells, onProgress) {
  return new Promise((resolve) => {
    finish = (result) => {
      if (!result.reply || result.isSpent) {
        worker.onmessage = worker.onerror = null;
        worker.terminate();
        worker = null;
      }
      finish = null;
      resolve(result);
    };
    worker ??= new Worker("worker.js", { type: "module" });
    worker.onmessage = ({ data }) => (data.bytes || data.running ? onProgress(data) : finish?.(data));
    worker.onerror = ({ message }) => finish?.({ failure: message ?? "worker.js could not be loaded" });
    worker.postMessage(cells);
  });
}
