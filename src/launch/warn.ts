export function warnOnStderr(message: string): void {
  process.stderr.write(`${message}\n`);
}
