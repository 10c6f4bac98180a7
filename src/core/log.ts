/** What a role needs of a logger. A cluster's roles are handed pino; `run` is handed something quieter. */
export type Log = Record<'info' | 'warn' | 'error', (fields: object, message: string) => void>;
