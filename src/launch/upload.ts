import { packBundle, type Bundle } from '../policy/bundle.js';
import { connect, type Connection, type ConnectOptions } from './connect.js';

/** Connects to a scheduler, and sends it those of the policies that it lacks. */
export async function upload(bundles: Iterable<Bundle>, options: ConnectOptions): Promise<Connection> {
  const connection = await connect(options);
  const { client } = connection;
  for (const bundle of bundles) {
    if (!(await client.hasPolicy(bundle.hash))) await client.putPolicy(bundle.hash, packBundle(bundle));
  }
  return connection;
}
