/** A game alone, or a network alone in the ONNX Runtime that Stepwell uses. Prints its rate once it is compiled. */
import { pathToFileURL } from 'node:url';

const { game, args, model, rows, threads, agents, seconds } = JSON.parse(process.argv[2]);
const TAPE_STEPS = 1000;

/** One instance, which replays a tape of random actions. */
async function openGame() {
  const env = (await import(pathToFileURL(game))).default(args);
  const names = env.possibleAgents;
  const draw = () => Math.floor(Math.random() * env.actionSpace.n);
  const tape = Array.from({ length: TAPE_STEPS }, () =>
    names ? Object.fromEntries(names.map((name) => [name, draw()])) : draw(),
  );
  const isOver = names
    ? ({ terminations, truncations }) => terminations[names[0]] || truncations[names[0]]
    : ({ terminated, truncated }) => terminated || truncated;
  let seed = 0;
  env.reset({ seed });
  return () => {
    for (const action of tape) if (isOver(env.step(action))) env.reset({ seed: ++seed });
    return TAPE_STEPS;
  };
}

async function openNetwork() {
  const { default: ort } = await import('onnxruntime-node');
  const session = await ort.InferenceSession.create(model, { intraOpNumThreads: threads });
  const [{ name, shape }] = session.inputMetadata;
  const dims = [rows, ...shape.slice(1)];
  const data = new Float32Array(dims.reduce((size, length) => size * length)).map(() => Math.random());
  const feeds = { [name]: new ort.Tensor('float32', data, dims) };
  return async () => {
    await session.run(feeds);
    return rows / agents;
  };
}

async function rate(advance, forSeconds) {
  const startMs = performance.now();
  for (let steps = 0; ;) {
    steps += await advance();
    const elapsed = (performance.now() - startMs) / 1000;
    if (elapsed >= forSeconds) return steps / elapsed;
  }
}

const advance = await (game ? openGame() : openNetwork());
await rate(advance, seconds / 4);
console.log(JSON.stringify({ rate: await rate(advance, seconds) }));
