import { InputError, messageOf } from '../core/errors.js';
import type { OnnxModel } from './onnx.js';
import type { Sidecar } from './sidecar.js';

/** The settings embedded in a model, with a bundle's sidecar laid over them: entry by entry, within each section. */
export async function readSettings(model: OnnxModel, sidecarJson: string): Promise<Sidecar> {
  const layers = {
    'The metadata "stepwell" in the model': model.metadataProps.find(({ key }) => key === 'stepwell')?.value ?? '{}',
    'The sidecar': sidecarJson,
  };
  const settings: Record<string, object | string> = {};
  for (const [what, json] of Object.entries(layers)) {
    if (json === '{}') continue;
    // Imported late, since zod takes longer to load than most models do.
    const { parseSidecar } = await import('./sidecar.js');
    for (const [section, entries] of Object.entries(parseSidecar(parseJson(json, what), what))) {
      settings[section] = typeof entries === 'string' ? entries : { ...(settings[section] as object), ...entries };
    }
  }
  return settings;
}

function parseJson(json: string, what: string): unknown {
  try {
    return JSON.parse(json);
  } catch (error) {
    throw new InputError(`${what} is not JSON: ${messageOf(error)}. Export the model again.`);
  }
}
