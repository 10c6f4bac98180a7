import { z } from 'zod';
import { renderPage } from '../analysis/page.js';
import { readResults } from '../analysis/report.js';
import { API_VERSION } from '../api/contract.js';
import { jobId } from '../api/schemas.js';
import type { App, RouteContext } from './route-context.js';

/** The page at `/` holds no data, and is served without the token. What it then asks for needs the token. */
export function pageRoutes(app: App, { data }: RouteContext): void {
  app.get('/', { schema: { hide: true } }, async (_request, reply) => {
    const { html, contentSecurityPolicy } = await renderPage();
    return reply
      .type('text/html; charset=utf-8')
      .header('content-security-policy', `${contentSecurityPolicy}; frame-ancestors 'none'`)
      .header('x-content-type-options', 'nosniff')
      .header('cache-control', 'no-cache')
      .send(html);
  });

  const schema = {
    summary: "A job's summary, with its settings and the distribution of its returns",
    params: z.object({ id: jobId }),
  };
  app.get(`/v${API_VERSION}/jobs/:id/results`, { schema }, ({ params }) => readResults(data.existingRunDir(params.id)));
}
