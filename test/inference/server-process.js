/** An inference server in a process of its own, for tests and benchmarks. It ends with its parent. */
import { startInferenceServer } from '../../dist/inference/server.js';
import { PolicyStore } from '../../dist/policy/store.js';

const { store, ...options } = JSON.parse(process.argv[2]);
const ignore = () => {};
process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));
try {
  const { address, devices } = await startInferenceServer({
    ...options,
    locate: async (hash) => new PolicyStore(store).dirOf(hash),
    log: { info: ignore, warn: ignore, error: ignore },
  });
  process.send({ address, devices });
} catch ({ name, message }) {
  process.send({ error: { name, message } });
}
