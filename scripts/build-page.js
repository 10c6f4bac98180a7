/** Bundles web/ into dist/page/main.js and main.css, which src/analysis/page.ts puts inline. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';

const root = join(import.meta.dirname, '..');
/** Every report is a copy of these libraries, so it carries their licences. */
const licences = ['preact', 'uplot'].map(
  (name) => `/*! ${name}\n${readFileSync(join(root, 'node_modules', name, 'LICENSE'), 'utf8').replaceAll('\r', '')}*/`,
);

await build({
  entryPoints: [join(root, 'web/main.tsx')],
  outdir: join(root, 'dist/page'),
  bundle: true,
  minify: true,
  target: 'es2022',
  banner: { js: licences.join('\n') },
});
