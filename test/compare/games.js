import { join } from 'node:path';
import { folder } from '../support/cli.js';
import { node, tensor, value, writeModel } from '../support/onnx.js';

/** A new folder with rps.mjs, a game of one move for `left` and `right`, and a policy that always plays each move. */
export function rockPaperScissors() {
  const cwd = folder({
    'rps.mjs': `export default () => {
    const observations = { left: [0], right: [0] };
    return {
      possibleAgents: ['left', 'right'],
      observationSpace: { type: 'box', shape: [1] },
      actionSpace: { type: 'discrete', n: 3 },
      reset: () => ({ observations }),
      step({ left, right }) {
        const reward = [0, 1, -1][(left - right + 3) % 3];
        return { observations, rewards: { left: reward, right: -reward }, terminations: { left: true, right: true } };
      },
    };
  };`,
  });
  for (const [move, name] of ['rock', 'paper', 'scissors'].entries()) {
    writeModel(join(cwd, `${name}.onnx`), {
      inputs: [value('obs', ['batch', 1])],
      outputs: [value('logits', ['batch', 3])],
      nodes: [node('Add', ['obs', 'bias'], 'logits')],
      initializers: [
        tensor(
          'bias',
          [3],
          [0, 1, 2].map((option) => (option === move ? 9 : 0)),
        ),
      ],
    });
  }

  return cwd;
}
