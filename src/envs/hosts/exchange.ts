import type { SlotList } from '../../core/columns.js';
import type { Tensor, TensorSpec } from '../../core/tensors.js';
import { createMessage, parseMessage, WireError } from '../../wire/message.js';
import { bareLength, beginBare, checkBare, isBare, viewBare, withRows, type Call } from './bare.js';
import type { Answer } from './host.js';
import { parseNotes, type Notes } from './protocol.js';
import type { Result, Rows } from './rows.js';

interface Request {
  bytes: Buffer;
  tensors: Tensor[];
}

/**
 * The resets, or the steps, of one group in one host: their requests and their results. The views for a number of rows
 * are made when it is first met, so that the usual call allocates nothing and parses nothing.
 */
export class Exchange {
  /** What the last result said of single slots. */
  notes: Notes | undefined;
  /** By number of rows. The bare requests share their memory, as the bare results share the host's. */
  readonly #requests: (Request | undefined)[] = [];
  #results: ({ length: number; result: Result } | undefined)[] = [];
  #requestMemory: ArrayBuffer | undefined;
  #resultMemory: Answer | undefined;
  /** The tensors of the last full result. */
  #specs: readonly TensorSpec[] | undefined;
  #sentBare = false;
  /** The last full request, which is filled again while the number of rows stays the same. */
  #full: Request | undefined;

  /** `bare` is whether the host takes bare messages. */
  constructor(
    readonly call: Call,
    private readonly rows: Rows,
    private readonly bare: boolean,
  ) {}

  /** The request's bytes, which are written over by the next one. */
  request(list: SlotList, final: number[] | undefined): Buffer {
    this.#sentBare = this.bare && this.#specs !== undefined && !final;
    const { count } = list;
    const request = this.#sentBare ? (this.#requests[count] ??= this.#layOut(count)) : this.#fullRequest(count, final);
    if (this.#sentBare) beginBare(request.bytes, this.call, count);
    this.rows.pack(this.call, list, request.tensors);
    return request.bytes;
  }

  /** @throws WireError or InputError when the answer is not a result of `count` rows. */
  read(answer: Answer, count: number): Result {
    if (!isBare(answer)) {
      const { header, tensors } = parseMessage(answer.buffer);
      this.notes = parseNotes(header);
      if (!this.#specs || !isSameLayout(tensors, this.#specs)) this.#results = [];
      this.#specs = tensors;
      return this.rows.find(this.call, count, tensors);
    }
    if (!this.#sentBare) throw new WireError('it gave a bare result to a request that had a header');
    if (answer !== this.#resultMemory) [this.#resultMemory, this.#results] = [answer, []];
    this.notes = undefined;
    const known = this.#results[count];
    if (known) {
      checkBare(answer, this.call, count, known.length);
      return known.result;
    }
    const specs = withRows(this.#specs!, count);
    const length = bareLength(specs);
    checkBare(answer, this.call, count, length);
    const result = this.rows.find(this.call, count, viewBare(answer.buffer, specs));
    this.#results[count] = { length, result };
    return result;
  }

  #layOut(count: number): Request {
    const specs = this.rows.specs(this.call, count);
    const memory = (this.#requestMemory ??= new ArrayBuffer(bareLength(withRows(specs, this.rows.slots))));
    return { bytes: Buffer.from(memory, 0, bareLength(specs)), tensors: viewBare(memory, specs) };
  }

  #fullRequest(count: number, final: number[] | undefined): Request {
    if (!final && this.#full?.tensors[0]!.shape[0] === count) return this.#full;
    const { bytes, tensors } = createMessage({ type: this.call, final }, this.rows.specs(this.call, count));
    const request = { bytes: Buffer.from(bytes.buffer, 0, bytes.length), tensors };
    if (!final) this.#full = request;
    return request;
  }
}

/** Whether the tensors differ in nothing but their number of rows. */
function isSameLayout(some: readonly TensorSpec[], others: readonly TensorSpec[]): boolean {
  return (
    some.length === others.length &&
    some.every(({ name, dtype, shape }, index) => {
      const other = others[index]!;
      const sameRow = shape.length === other.shape.length && shape.every((n, axis) => !axis || n === other.shape[axis]);
      return name === other.name && dtype === other.dtype && sameRow;
    })
  );
}
