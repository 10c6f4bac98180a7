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

const pathOf = (...names) => join(process.env.FAKE_CARD, ...names);
const read = (name) => (existsSync(pathOf(name)) ? readFileSync(pathOf(name), 'utf8') : undefined);

const block = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

if (!require('node:worker_threads').isMainThread) {
  const native = require('onnxruntime-node/dist/binding.js');
  const { InferenceSession, listSupportedBackends } = native.binding;

  class FakeSession {
    #session = new InferenceSession();
    /** Set for a policy that is on the card. */
    #file;

    get inputMetadata() {
      return this.#session.inputMetadata;
    }

    async loadModel(...args) {
      const options = args.pop();
      if (options.executionProviders[0] === 'cpu') return this.#session.loadModel(...args, options);
      if (read('create')) throw new Error(read('create'));
      await this.#session.loadModel(...args, { ...options, executionProviders: ['cpu'] });
      // The server's check of a device takes no memory and needs no library.
      if (Buffer.from(...args).includes('Relu')) return;
      if (readdirSync(pathOf('sessions')).length >= Number(read('room'))) {
        this.#session.dispose();
        throw new Error('Failed to allocate memory for requested buffer of size 1048576');
      }
      this.#file = pathOf('sessions', randomUUID());
      writeFileSync(this.#file, '');
    }

    run(feeds, fetches, options) {
      if (this.#file) {
        if (read('run')) throw new Error(read('run'));
        if (read('passMs')) block(Number(read('passMs')));
        appendFileSync(this.#file, `${Object.values(feeds)[0].dims[0]}\n`);
      }
      return this.#session.run(feeds, fetches, options);
    }

    dispose() {
      if (this.#file) {
        block(300);
        rmSync(this.#file);
      }
      this.#session.dispose();
    }
  }
  native.binding = { ...native.binding, InferenceSession: FakeSession, listSupportedBackends };
}
