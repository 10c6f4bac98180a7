import { freemem, totalmem } from 'node:os';

/** The machine's, or the container's limit if that is less. */
export function totalMemoryBytes(): number {
  return Math.min(totalmem(), process.constrainedMemory() || Infinity);
}

/**
 * The most that this process could still take. `process.availableMemory()` counts a container's page cache as used,
 * and so falls to nothing once files of the container's size have been read or written.
 */
export function freeMemoryBytes(): number {
  return Math.max(0, Math.min(freemem(), totalMemoryBytes() - process.memoryUsage.rss()));
}
