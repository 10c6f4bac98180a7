/** What stands in for each image: this machine's programs, at the paths and with the users that the image has. */
import { existsSync, readFileSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../support/cli.js';
import { tool } from './config.js';

/** `owned` are the folders that belong to the user, and `files` maps paths in the image to paths here. */
export function imageOf({ image, build, user }) {
  if (image?.startsWith('redis:')) return { uid: user === 'redis' ? 999 : 0, entrypoint: [], owned: ['/data'] };
  if (image?.startsWith('jaegertracing/jaeger:')) {
    const binary = '/cmd/jaeger/jaeger-linux';
    return { uid: 10001, entrypoint: [binary], owned: ['/tmp'], files: { [binary]: tool('jaeger.sh') } };
  }
  const lines = instructionsOf(build.target);
  const last = (pattern) => lines.map((line) => pattern.exec(line)).findLast(Boolean)?.[1];
  const [target, link] = last(/^RUN ln -s (.*)/).split(' ');
  const { files } = JSON.parse(readFileSync(join(ROOT, 'package.json')));
  const shipped = ['package.json', 'node_modules', ...files].filter((path) => existsSync(join(ROOT, path)));
  return {
    uid: last(/^USER (.*)/) === 'node' ? 1000 : 0,
    entrypoint: JSON.parse(last(/^ENTRYPOINT (.*)/)),
    owned: ['/home/node', ...last(/^RUN install -d -o node -g node (.*)/).split(' ')],
    workdir: last(/^WORKDIR (.*)/),
    env: {
      HOME: '/home/node',
      ...Object.fromEntries(lines.flatMap((line) => (line.startsWith('ENV ') ? [line.slice(4).split('=')] : []))),
    },
    files: {
      '/usr/local/bin/node': process.execPath,
      ...Object.fromEntries(shipped.map((path) => [`/opt/stepwell/${path}`, realpathSync(join(ROOT, path))])),
    },
    links: { [link]: target },
  };
}

/** The Dockerfile's lines for a stage, after those of the stages that it is built on. */
function instructionsOf(target) {
  const stages = readFileSync(join(ROOT, 'Dockerfile'), 'utf8').split(/^FROM /m);
  const [from, ...lines] = stages.find((stage) => stage.split('\n')[0].endsWith(` AS ${target}`)).split('\n');
  return from.startsWith('$') ? lines : [...instructionsOf(from.split(' ')[0]), ...lines];
}
