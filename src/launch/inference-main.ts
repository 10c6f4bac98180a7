/** The inference process of `run` and `serve`. Its parent sends the settings, and ends it by killing it. */
import bundles from '../core/bundles.cjs';
import { errorToData, type ErrorData } from '../core/errors.js';
import type { Log } from '../core/log.js';
import { startInferenceRole, type InferenceConfig } from './inference-role.js';
import { Owner } from './owner.js';

export type FromInference =
  { type: 'failed'; error: ErrorData } | { type: 'log'; level: keyof Log; fields: object; message: string };

const send = (message: FromInference): void => void process.send!(message);
const logAt =
  (level: keyof Log) =>
  (fields: object, message: string): void =>
    send({ type: 'log', level, fields, message });

process.title = 'stepwell-inference';
process.once('message', (config: InferenceConfig) => {
  startInferenceRole(config, new Owner(), { info: logAt('info'), warn: logAt('warn'), error: logAt('error') }).then(
    bundles.saveCompiledCode,
    (error: unknown) => send({ type: 'failed', error: errorToData(error) }),
  );
});
