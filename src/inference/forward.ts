/** A request on the client's side, from its frame to its reply. */
import { InputError } from '../core/errors.js';
import type { Reply, ServedPolicy } from '../core/inference.js';
import type { Tensor, TensorSpec } from '../core/tensors.js';
import { giveBack, takeFrame } from '../wire/spares.js';
import { haveSpecs, Layout, Outline, REQUEST, type Frame } from './frames.js';
import { MAX_REQUEST_BYTES, MAX_REQUEST_ROWS, type Form } from './protocol.js';
import type { Shelf } from './shelf.js';

/** A policy has more than one or two only where the shape of its inputs varies. */
const FORMS_OF_A_POLICY = 32;

interface KnownForm {
  form: Form;
  layout: Layout;
  /** Of the last reply. */
  outline: Outline | undefined;
}

const knownForms = new WeakMap<object, KnownForm[]>();

/** The same object for the same values, by which a link knows what it has told its server. */
function formOf(policy: ServedPolicy<unknown>, inputs: readonly TensorSpec[], outputs: readonly string[]): KnownForm {
  let forms = knownForms.get(policy);
  if (!forms) knownForms.set(policy, (forms = []));
  for (const known of forms) {
    const { form } = known;
    const sameOutputs = form.outputs.length === outputs.length && outputs.every((name, i) => name === form.outputs[i]);
    if (sameOutputs && haveSpecs(inputs, form.inputs)) return known;
  }
  const specs = inputs.map(({ name, dtype, shape }) => ({ name, dtype, shape: [...shape] }));
  const form = { hash: policy.hash, device: policy.device, inputs: specs, outputs: [...outputs] };
  if (forms.unshift({ form, layout: new Layout(specs), outline: undefined }) > FORMS_OF_A_POLICY) forms.pop();
  return forms[0]!;
}

export class Forward {
  readonly form: Form;
  readonly inputs: Tensor[];
  readonly inputBytes: number;
  readonly #known: KnownForm;
  readonly #frame: Frame;
  readonly #fields: DataView;

  constructor(
    readonly id: number,
    policy: ServedPolicy<unknown>,
    readonly rows: number,
    inputs: readonly TensorSpec[],
    outputs: readonly string[],
  ) {
    const { form, layout } = (this.#known = formOf(policy, inputs, outputs));
    const length = layout.endOf(rows);
    if (rows < 1 || rows > MAX_REQUEST_ROWS || length - REQUEST.end > MAX_REQUEST_BYTES) {
      throw new InputError(
        `A request holds 1 to ${MAX_REQUEST_ROWS} rows in at most ${MAX_REQUEST_BYTES / 2 ** 20} MiB, but this one ` +
          `has ${rows} in ${Math.ceil((length - REQUEST.end) / 2 ** 20)} MiB. Use fewer environments at once (--num-envs).`,
      );
    }
    this.form = form;
    this.inputBytes = length - REQUEST.end;
    this.#frame = takeFrame(length);
    this.#fields = layout.begin(this.#frame, id, rows);
    this.#fields.setUint32(REQUEST.rows, rows, true);
    this.#fields.setFloat64(REQUEST.arrivedMs, 0, true);
    this.inputs = layout.view(this.#frame, rows);
  }

  /** For a connection on which the form has this place. The inputs go on the shelf if it has room. */
  frameFor(place: number, shelf?: Shelf): Frame {
    const start = shelf?.put(this.id, this.#frame.subarray(REQUEST.end));
    const frame = start === undefined ? this.#frame : this.#frame.subarray(0, REQUEST.end);
    this.#fields.setUint32(0, frame.length, true);
    this.#fields.setUint32(REQUEST.form, place, true);
    this.#fields.setUint32(REQUEST.shelf, Number(start !== undefined), true);
    this.#fields.setUint32(REQUEST.start, start ?? 0, true);
    return frame;
  }

  /** Throws when the frame is no reply to it. */
  read(frame: Frame): Reply {
    const outline = (this.#known.outline = Outline.of(frame, this.#known.outline));
    const { outputs, batch } = outline.read(frame, this.rows);
    const release = (): void => {
      giveBack(frame.buffer);
      giveBack(this.#frame.buffer);
    };
    return { outputs, batch, receivedMs: performance.now(), release };
  }
}
