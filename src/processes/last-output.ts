const TAIL_CHARACTERS = 4000;
const TAIL_LINES = 20;

/** How long to wait for a dead process's last output, which a descendant that left the group can hold open. */
export const DRAIN_MS = 200;

/** The last lines that a process has printed. */
export class LastOutput {
  #text = '';

  add(text: string): void {
    this.#text = (this.#text + text).slice(-TAIL_CHARACTERS);
  }

  get lines(): string {
    return this.#text.trimEnd().split('\n').slice(-TAIL_LINES).join('\n');
  }
}
