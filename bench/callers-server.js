/** The least that an HTTP server can do: nothing or, given an inference server and a policy, one request to it. */
import { createServer } from 'node:http';
import { InferenceClient } from '../dist/inference/client.js';

const { hash, ...access } = JSON.parse(process.argv[2] ?? '{}');
const inference = hash && new InferenceClient(access);
const policy = hash && (await inference.load(hash, 'auto'));
const { inputs, outputs } = policy?.description ?? {};

const server = createServer({ noDelay: true }, (request, response) => {
  const answer = () => response.end('{}');
  const infer = () => inference.request(policy, 1, inputs, [outputs[0].name]).send().then(answer);
  request.resume().on('end', policy ? infer : answer);
});
server.listen(0, '127.0.0.1', () => console.log(server.address().port));
process.stdin.on('close', process.exit).resume();
