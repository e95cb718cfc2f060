let trial

process.on('disconnect', () => process.exit())
process.on('message', async ([command, ...args]) => {
  try {
    if (command !== 'setUp') return process.send({ result: await trial[command](...args) })
    const [module, name, options] = args
    trial = await (await import(`../contenders/${module}.mjs`)).setUp(name, options)
    process.send({})
  } catch (error) {
    process.send({ error: error?.stack ?? JSON.stringify(error) })
  }
})
