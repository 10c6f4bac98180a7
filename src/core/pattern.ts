/** Whether `text` fits a pattern in which `*` stands for what the regular expression `any` matches. */
export function matches(pattern: string, text: string, any = '.*'): boolean {
  const parts = pattern.split('*').map((part) => part.replace(/[\\^$.+?()[\]{}|]/g, '\\$&'));
  return new RegExp(`^${parts.join(any)}$`, 's').test(text);
}

/** The same, for any of several patterns with commas between them. */
export function matchesAny(patterns: string, text: string): boolean {
  return patterns.split(',').some((pattern) => matches(pattern.trim(), text));
}
