import { isOver } from '../src/api/contract.js';
import type { Cluster, JobStatus } from '../src/api/schemas.js';
import { counted, whole } from '../src/telemetry/phrases.js';
import { jobLink } from './address.js';
import { short } from './format.js';
import { Empty, State } from './parts.js';

interface SidebarProps {
  cluster: Cluster | undefined;
  jobs: JobStatus[] | undefined;
  chosenId: string | undefined;
}

export function Sidebar({ cluster, jobs, chosenId }: SidebarProps) {
  return (
    <aside>
      <p class="brand">
        Stepwell <small>{cluster?.version}</small>
      </p>
      {cluster && <Members {...cluster} />}
      <h2>Jobs</h2>
      {jobs?.length === 0 && <Empty>None.</Empty>}
      <nav aria-label="Jobs">
        {jobs?.map((job) => (
          <a key={job.id} href={jobLink(job.id)} aria-current={job.id === chosenId}>
            <span class="row">
              <b title={job.env}>{job.env}</b>
              <State {...job} />
            </span>
            <span class="row muted">
              <span>{job.id}</span>
              {job.episodes.total === 0 && job.steps > 0 && <span>{short(job.steps)} steps</span>}
            </span>
            {/* A training stream has no set number of episodes. */}
            {!isOver(job) && job.episodes.total > 0 && (
              <span class="row muted">
                <progress value={job.episodes.done} max={job.episodes.total} />
                <span>{`${whole(job.episodes.done)} of ${whole(job.episodes.total)}`}</span>
              </span>
            )}
          </a>
        ))}
      </nav>
    </aside>
  );
}

function Members({ workers, servers }: Cluster) {
  return (
    <>
      <h2>Workers</h2>
      {workers.length === 0 && <Empty>None. Jobs wait for one.</Empty>}
      <ul aria-label="Workers">
        {workers.map(({ id, threads }) => (
          <li key={id} class="row">
            <span title={id}>{id}</span>
            <span class="muted">{counted(threads, 'thread')}</span>
          </li>
        ))}
      </ul>
      <h2>Inference servers</h2>
      {servers.length === 0 && <Empty>None. Only random play can run.</Empty>}
      <ul aria-label="Inference servers">
        {servers.map((address) => (
          <li key={address}>{address}</li>
        ))}
      </ul>
    </>
  );
}
