/**
 * Reads and writes Protocol Buffers messages (proto2) by a table of their fields. protobufjs can do so from a schema,
 * but parsing one and generating code for it costs each thread 15 ms, several times what reading a small model does.
 */
import protobuf, { type Reader, type Writer } from 'protobufjs/minimal.js';

const LENGTH_DELIMITED = 2;

/** `absent` is what a field reads as when a message does not set it. */
const SCALARS = {
  int32: { wireType: 0, absent: 0 },
  int64: { wireType: 0, absent: 0 },
  float: { wireType: 5, absent: 0 },
  string: { wireType: LENGTH_DELIMITED, absent: '' },
  bytes: { wireType: LENGTH_DELIMITED, absent: new Uint8Array() },
};
type Scalar = keyof typeof SCALARS;

/** For each message, its fields by number: a name, a scalar's or a message's type, and whether it is a list. */
export type Schema = Record<string, Record<number, readonly [name: string, type: string, list?: 'list']>>;

/** The fields that the schema leaves out, as they were read. */
const UNKNOWN = Symbol('unknown fields');
type Message = Record<string, unknown> & { [UNKNOWN]?: Uint8Array[] };

interface Field {
  name: string;
  type: string;
  list: boolean;
  scalar: boolean;
  wireType: number;
}

interface Type {
  fields: Map<number, Field>;
  /** Messages inherit these, so that only a field that was set is written. */
  absent: object;
  lists: string[];
}

export class Messages {
  readonly #types = new Map<string, Type>();

  constructor(schema: Schema) {
    for (const [message, entries] of Object.entries(schema)) {
      const fields = new Map<number, Field>();
      const absent: Record<string, unknown> = {};
      const lists: string[] = [];
      for (const [number, [name, type, list]] of Object.entries(entries)) {
        const scalar = type in SCALARS ? SCALARS[type as Scalar] : undefined;
        const wireType = scalar?.wireType ?? LENGTH_DELIMITED;
        fields.set(Number(number), { name, type, list: !!list, scalar: !!scalar, wireType });
        if (list) lists.push(name);
        else absent[name] = scalar?.absent ?? null;
      }
      this.#types.set(message, { fields, absent, lists });
    }
  }

  /** Fields of type `bytes` are views of `bytes`. Throws when those are not such a message. */
  decode(type: string, bytes: Uint8Array): object {
    return this.#read(this.#types.get(type)!, protobuf.Reader.create(bytes), 0);
  }

  encode(type: string, message: object): Uint8Array {
    return this.#write(this.#types.get(type)!, message as Message, protobuf.Writer.create()).finish();
  }

  /** Reads up to `reader.len`. A field that is no list but comes twice is merged into its `earlier` value. */
  #read(type: Type, reader: Reader, depth: number, earlier?: Message): Message {
    if (depth > protobuf.Reader.recursionLimit) throw new Error('its messages are nested too deeply');
    const message = earlier ?? emptyMessage(type);
    while (reader.pos < reader.len) {
      const start = reader.pos;
      const tag = reader.tag();
      const field = type.fields.get(tag >>> 3);
      const wireType = tag & 7;
      if (field?.wireType === wireType) {
        const merged = field.list ? undefined : (message[field.name] as Message | undefined);
        const value = field.scalar
          ? reader[field.type as Scalar]()
          : within(reader, () => this.#read(this.#types.get(field.type)!, reader, depth + 1, merged));
        if (field.list) (message[field.name] as unknown[]).push(value);
        else message[field.name] = value;
      } else if (field?.list && wireType === LENGTH_DELIMITED) {
        // Any list of numbers may come packed.
        within(reader, () => {
          while (reader.pos < reader.len) (message[field.name] as unknown[]).push(reader[field.type as Scalar]());
        });
      } else {
        reader.skipType(wireType, depth, tag >>> 3);
        (message[UNKNOWN] ??= []).push(reader.raw(start, reader.pos));
      }
    }
    return message;
  }

  #write({ fields }: Type, message: Message, writer: Writer): Writer {
    for (const [number, { name, type, list, scalar, wireType }] of fields) {
      const given = Object.hasOwn(message, name) ? message[name] : undefined;
      if (given === undefined || given === null) continue;
      for (const value of list ? (given as unknown[]) : [given]) {
        writer.uint32((number << 3) | wireType);
        if (scalar) writer[type as Scalar](value as never);
        else this.#write(this.#types.get(type)!, value as Message, writer.fork()).ldelim();
      }
    }
    for (const bytes of message[UNKNOWN] ?? []) writer.raw(bytes);
    return writer;
  }
}

function emptyMessage({ absent, lists }: Type): Message {
  const message = Object.create(absent) as Message;
  for (const name of lists) message[name] = [];
  return message;
}

/** Reads a length, and keeps `read` from going past it. */
function within<T>(reader: Reader, read: () => T): T {
  const outerEnd = reader.len;
  const end = reader.size() + reader.pos;
  if (end > outerEnd) throw new RangeError('a field is longer than what holds it');
  reader.len = end;
  const value = read();
  reader.len = outerEnd;
  return value;
}
