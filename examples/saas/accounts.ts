/** Stands in for the app's database. */
const accounts = new Map([
  ['key-free', { id: 'free-user', tier: 'free' }],
  ['key-basic', { id: 'basic-user', tier: 'basic' }],
  ['key-pro', { id: 'pro-user', tier: 'pro', org: 'org-1' }],
  ['key-enterprise', { id: 'enterprise-user', tier: 'enterprise', org: 'org-1' }],
  ['key-support', { id: 'support', tier: 'enterprise', staff: true }],
])

export const findByKey = async (key: string) => accounts.get(key)
export const findById = async (id: unknown) => [...accounts.values()].find((account) => account.id === id)
export const checkPassword = async (password: unknown) => password === 'correct horse'
