// The page's end of worker.js. There is one worker, which starts with the first check.

let worker = null;
let finish = null; // Ends the run that is under way, if there is one.

export const isBusy = () => finish !== null;

export const stop = () => finish?.({ stopped: true });

/**
 * Run the last of some cells. The result has one of `reply`, `overflow`, `failure` and `stopped`.
 * Meanwhile `onProgress` gets the `bytes` downloaded so far, and then `running`.
 */
export function run(cells, onProgress) {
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
