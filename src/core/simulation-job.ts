/** A simulation is a job whose environments call in. It has no set number of episodes, and runs until it is closed. */
import { z } from 'zod';
import { jobSchema, settingsSchema, simulationSchema, type Settings } from './job.js';

/** What a simulation has in place of an environment's name, and what a worker's `--allow` must match. */
export const SIMULATORS = 'simulators';

/** `stepTimeout` is how long a simulator may stay silent. */
export const simulationSettingsSchema = settingsSchema
  .pick({ seed: true, actions: true, maxSteps: true, record: true, stepTimeout: true, numEnvs: true })
  .extend({
    ...settingsSchema.pick({ opponents: true, priority: true, device: true, inference: true, slowMs: true, otlp: true })
      .shape,
    ...simulationSchema.shape,
    trace: z.enum(['slow', 'off']).default('slow'),
  });

/** As a user writes it. `policy` is an ONNX file, or `random`. */
export const simulationJobSchema = simulationSettingsSchema.extend({
  policy: z.string().min(1),
  opponents: jobSchema.shape.opponents,
});

export type SimulationJob = z.input<typeof simulationJobSchema>;

export function toSimulationSettings({
  agents,
  threads,
  ...common
}: z.output<typeof simulationSettingsSchema>): Settings {
  return { ...settingsSchema.parse({ ...common, env: SIMULATORS, episodes: 1 }), simulation: { agents, threads } };
}
