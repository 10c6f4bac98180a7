/**
 * Preloaded into a server's threads, it puts a pretend NVIDIA card in front of ONNX Runtime's CPU provider. The folder
 * FAKE_CARD is the card's state:
 *
 *   create, run     if there, the error that creating a session, or running one, fails with
 *   room            if there, how many policies' sessions fit
 *   passMs          if there, how long a pass takes
 *   sessions/       a file for each of those, listing the rows of its passes
 */
const { appendFileSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } = require('node:fs');
const { randomUUID } = require('node:crypto');
const { join } = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');

const pathOf = (...names) => join(process.env.FAKE_CARD, ...names);
const read = (name) => (existsSync(pathOf(name)) ? readFileSync(pathOf(name), 'utf8') : undefined);

if (!require('node:worker_threads').isMainThread) {
  const { InferenceSession } = require('onnxruntime-node');
  const create = InferenceSession.create.bind(InferenceSession);
  InferenceSession.create = async (source, options) => {
    if (options.executionProviders[0] === 'cpu') return create(source, options);
    if (read('create')) throw new Error(read('create'));
    const session = await create(source, { ...options, executionProviders: ['cpu'] });
    // The server's check of a device takes no memory and needs no library.
    if (Buffer.from(source).includes('Relu')) return session;
    if (readdirSync(pathOf('sessions')).length >= Number(read('room'))) {
      await session.release();
      throw new Error('Failed to allocate memory for requested buffer of size 1048576');
    }
    const file = pathOf('sessions', randomUUID());
    writeFileSync(file, '');
    const [run, release] = [session.run.bind(session), session.release.bind(session)];
    return Object.assign(session, {
      async run(feeds, outputs) {
        if (read('run')) throw new Error(read('run'));
        if (read('passMs')) await sleep(Number(read('passMs')));
        appendFileSync(file, `${Object.values(feeds)[0].dims[0]}\n`);
        return run(feeds, outputs);
      },
      async release() {
        await sleep(300);
        rmSync(file);
        await release();
      },
    });
  };
}
