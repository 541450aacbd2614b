/**
 * Runs `work` one call at a time. Calls that come meanwhile become one more run.
 * So results never arrive out of order, the last is always of the latest state, and they keep coming during a drag.
 */
export function latestOnly(work, onBusy = () => {}) {
  let isRunning = false;
  let isDue = false;
  return async () => {
    isDue = true;
    if (isRunning) return;
    onBusy((isRunning = true));
    try {
      while (isDue) {
        isDue = false;
        await work();
      }
    } finally {
      onBusy((isRunning = false));
    }
  };
}
