// Graphile Worker as a peer for the `steps` benchmark: each step is a job that commits a row and
// enqueues the next, in one statement. Arguments: URL, chains, concurrency, and "batched" or "plain".
const { Logger, run } = require('graphile-worker')

const [connectionString, chains, concurrency, mode] = process.argv.slice(2)
const batching = {
  localQueue: { size: Number(concurrency) },
  completeJobBatchDelay: 0,
  failJobBatchDelay: 0,
}
const step = (chain, { query }) =>
  query({
    name: 'step',
    text: `WITH done AS (INSERT INTO history (chain) VALUES ($1::int))
           SELECT FROM graphile_worker.add_job('step', to_json($1::int))`,
    values: [chain],
  })

run({
  connectionString,
  concurrency: Number(concurrency),
  logger: new Logger(() => () => {}),
  taskList: { step },
  preset: { worker: mode === 'batched' ? batching : {} },
}).then(async (runner) => {
  for (let chain = 0; chain < Number(chains); chain++) await runner.addJob('step', chain)
  console.log('running')
})
