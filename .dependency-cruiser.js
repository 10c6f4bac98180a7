/** The folders of src/, lowest layer first. A folder imports only from itself and from lower layers. */
const layers = [
  ['core'],
  ['wire', 'processes', 'policy', 'telemetry', 'api'],
  ['envs', 'inference', 'runs'],
  ['rollout', 'analysis'],
  ['workers', 'scheduler'],
  ['launch'],
  ['cli'],
];

const layerRules = layers.flatMap((folders, level) =>
  folders.map((folder) => ({
    name: `layer-of-${folder}`,
    severity: 'error',
    from: { path: `^src/${folder}/` },
    to: { path: '^src/', pathNot: `^src/(${[folder, ...layers.slice(0, level).flat()].join('|')})/` },
  })),
);

export default {
  forbidden: [
    ...layerRules,
    { name: 'no-cycles', severity: 'error', from: {}, to: { circular: true } },
    {
      name: 'declared-dependencies',
      severity: 'error',
      from: {},
      to: { dependencyTypes: ['npm-no-pkg', 'npm-dev'], dependencyTypesNot: ['type-only'] },
    },
  ],
  options: { tsPreCompilationDeps: true, doNotFollow: { path: 'node_modules' } },
};
