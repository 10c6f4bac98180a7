/** Publishes ports, as Docker's proxy does. Its argument is a JSON list of `[from, to]`. */
import { Proxy } from '../../faults/proxy.js';

for (const [from, to] of JSON.parse(process.argv[2])) await Proxy.start(from, to);
console.log('published');
