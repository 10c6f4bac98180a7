import type { Command } from 'commander';
import { expandHome } from '../core/home-path.js';
import { noteIfIncomplete, print } from './output.js';

export function addEpisodesCommand(program: Command): void {
  program
    .command('episodes')
    .description('print one JSON line for each episode of a run, by policy and then by episode')
    .argument('<dir>', 'a run folder', expandHome)
    .action(async (dir: string) => {
      const [{ readManifest }, { jsonLinesOf, readFilledBlocks }, { distinctPolicies, totalEpisodesOf }] =
        await Promise.all([import('../runs/manifest.js'), import('../runs/read.js'), import('../core/lineups.js')]);
      const { policies, settings } = await readManifest(dir);
      const played = distinctPolicies(policies);
      let count = 0;
      for await (const [policy, block] of readFilledBlocks(dir, policies)) {
        if (played.includes(policy)) count += block.seeds.length;
        for (const lines of jsonLinesOf(policy, block)) await print(lines);
      }
      noteIfIncomplete(count, totalEpisodesOf({ settings, policies }));
    });
}
