import { EventEmitter, once } from 'node:events';
import type { TaskSink, TaskSource } from '../api/contract.js';
import type { Task } from '../api/schemas.js';

/** Both ends of the queue, for a scheduler and a worker in one process. */
export class MemoryQueue implements TaskSink, TaskSource {
  readonly #tasks = new Map<string, Task>();
  readonly #events = new EventEmitter();

  add(task: Task): Promise<void> {
    this.#tasks.set(task.id, task);
    this.#events.emit('added');
    return Promise.resolve();
  }

  remove(taskId: string): Promise<void> {
    this.#tasks.delete(taskId);
    return Promise.resolve();
  }

  async take(signal: AbortSignal): Promise<Task | undefined> {
    if (this.#tasks.size === 0) await once(this.#events, 'added', { signal }).catch(() => undefined);
    const [task] = [...this.#tasks.values()].sort((a, b) => b.rank - a.rank);
    if (task) this.#tasks.delete(task.id);
    return task;
  }
}
