/** JSON that is the same however its objects' keys were ordered, so that it can be hashed. */
export function sortedJson(value: unknown): string {
  return JSON.stringify(value, (_key, part: unknown) => {
    if (typeof part !== 'object' || part === null || Array.isArray(part)) return part;
    return Object.fromEntries(Object.entries(part).sort(([a], [b]) => (a < b ? -1 : 1)));
  });
}

/** A copy that can go through JSON, which would turn an infinity into null. It has "inf" and "-inf" instead. */
export function withInfinitiesSpelt<T>(value: T): T {
  const spell = (_key: string, part: unknown): unknown =>
    part === Infinity ? 'inf' : part === -Infinity ? '-inf' : part;
  return JSON.parse(JSON.stringify(value, spell)) as T;
}
