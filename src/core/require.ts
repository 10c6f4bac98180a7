import { createRequire } from 'node:module';

/**
 * Loads a CommonJS package without waiting for a turn of the event loop. `import` would first scan it for the names that
 * it exports, which for a large one takes 25 ms of every start.
 */
export const require = createRequire(import.meta.url);
