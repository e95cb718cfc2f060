export function quantile(values, share) {
  return values.toSorted((a, b) => a - b)[Math.round((values.length - 1) * share)]
}

export const median = (values) => quantile(values, 0.5)
export const column = (samples, field) => samples.map((sample) => sample[field])
export const whole = (number) => Math.round(number).toLocaleString('en-US')

/** The median of the ratios of rounds that ran side by side, and the middle half of them. */
export function ratio(ours, theirs) {
  const ratios = ours.map((value, round) => value / theirs[round])
  const [low, middle, high] = [0.25, 0.5, 0.75].map((share) => quantile(ratios, share).toFixed(2))
  return `${middle} × (${low} to ${high})`
}

export function table(title, headings, rows) {
  const line = (cells) => `| ${cells.join(' | ')} |`
  console.log(`\n### ${title}\n\n${[headings, headings.map(() => '---'), ...rows].map(line).join('\n')}`)
}
