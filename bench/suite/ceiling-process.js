/** The model alone, in the ONNX Runtime that Stepwell uses. It is asked and answers as peers/harness.py is. */
import { writeSync } from 'node:fs';
import { createInterface } from 'node:readline';
import ort from 'onnxruntime-node';

const WARM_UP_SECONDS = 0.2;
const { model, rows, threads, rowsPerStep } = JSON.parse(process.argv[2]);

const session = await ort.InferenceSession.create(model, { intraOpNumThreads: threads });
const [{ name, shape }] = session.inputMetadata;
const dims = [rows, ...shape.slice(1)];
const data = new Float32Array(dims.reduce((size, length) => size * length)).map(() => Math.random());
const feeds = { [name]: new ort.Tensor('float32', data, dims) };

async function timed(seconds) {
  const startMs = performance.now();
  for (let passes = 1; ; passes++) {
    await session.run(feeds);
    const elapsed = (performance.now() - startMs) / 1000;
    if (elapsed >= seconds) return { steps: (passes * rows) / rowsPerStep, seconds: elapsed };
  }
}

const answer = (result) => writeSync(3, `${JSON.stringify(result)}\n`);
answer(await timed(WARM_UP_SECONDS));
for await (const line of createInterface(process.stdin)) {
  await timed(WARM_UP_SECONDS);
  answer(await timed(Number(line)));
}
await session.release();
