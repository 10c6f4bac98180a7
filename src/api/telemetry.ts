/** What workers and the scheduler tell each other about traces. */
import { z } from 'zod';

/** Steps that were kept in `slow` mode. Each kind has a budget of its own, in which the highest ranks stay. */
const keptTrace = z.object({ kind: z.string().max(200), rank: z.number(), line: z.string() });

export const telemetryReportSchema = z.object({ traces: z.array(keptTrace) });

export type KeptTrace = z.output<typeof keptTrace>;
export type TelemetryReport = z.output<typeof telemetryReportSchema>;
