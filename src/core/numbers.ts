const NUMBER = /^[-+]?(\d+(_\d+)*\.?\d*|\.\d+)(e[-+]?\d+)?$/i;

/** The value of `10000`, `10_000` or `1e4`, and undefined for text that is no number. */
export function numberIn(text: string): number | undefined {
  return NUMBER.test(text) ? Number(text.replaceAll('_', '')) : undefined;
}
