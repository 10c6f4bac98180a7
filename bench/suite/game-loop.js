/** A game and its network in the plainest loop, which checks, times and writes nothing. Plays one copy's episodes. */
import { pathToFileURL } from 'node:url';
import ort from 'onnxruntime-node';

const { game, args, model, episodes, envs, threads, copy, copies } = JSON.parse(process.argv[2]);
const make = (await import(pathToFileURL(game))).default;
const session = await ort.InferenceSession.create(model, { intraOpNumThreads: threads });
const [{ name: input, shape }] = session.inputMetadata;
const names = make(args).possibleAgents;
const agents = names?.length ?? 1;
const width = shape[1];
const rows = new Float32Array(envs * agents * width);
const totals = { steps: 0, returns: 0 };
let seed = copy - copies;

/** Gives the seat its next episode. False when there is none. */
function begin(seat) {
  if ((seed += copies) >= episodes) return false;
  seat.result = seat.env.reset({ seed });
  return true;
}

function best(logits, row, options) {
  let chosen = row * options;
  for (let at = chosen + 1; at < (row + 1) * options; at++) if (logits[at] > logits[chosen]) chosen = at;
  return chosen - row * options;
}

/** True when the episode has ended. */
function step(seat, logits, row, options) {
  if (!names) {
    const { reward, terminated, truncated } = (seat.result = seat.env.step(best(logits, row, options)));
    totals.returns += reward;
    return terminated || truncated;
  }
  const actions = {};
  for (const name of names) actions[name] = best(logits, row++, options);
  const { rewards, terminations, truncations } = (seat.result = seat.env.step(actions));
  for (const name of names) totals.returns += rewards[name];
  return terminations[names[0]] || truncations[names[0]];
}

let seats = Array.from({ length: envs }, () => ({ env: make(args), result: undefined })).filter(begin);
while (seats.length > 0) {
  let count = 0;
  for (const { result } of seats) {
    if (names) for (const name of names) rows.set(result.observations[name], width * count++);
    else rows.set(result.observation, width * count++);
  }
  const feeds = { [input]: new ort.Tensor('float32', rows.subarray(0, count * width), [count, width]) };
  const [{ data, dims }] = Object.values(await session.run(feeds));
  totals.steps += seats.length;
  seats = seats.filter((seat, at) => !step(seat, data, at * agents, dims[1]) || begin(seat));
}
console.log(JSON.stringify(totals));
