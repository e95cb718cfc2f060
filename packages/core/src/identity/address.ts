import { isIPv4, isIPv6 } from 'node:net'
import ipaddr from 'ipaddr.js'
import { complain } from '../config/fields.ts'
import { show } from '../errors.ts'

export type Range = [network: ipaddr.IPv4 | ipaddr.IPv6, prefixLength: number]

export const DEFAULT_IPV6_PREFIX = 56
/** The longest address, with brackets, a zone and a port, is well within this. */
const MAX_LENGTH = 100
const MAPPED = '::ffff:'

const NAMED_RANGES = new Map([
  ['loopback', ['127.0.0.0/8', '::1']],
  ['linklocal', ['169.254.0.0/16', 'fe80::/10']],
  ['uniquelocal', ['10.0.0.0/8', '172.16.0.0/12', '192.168.0.0/16', 'fc00::/7']],
])

/** The canonical text of an address: no port, brackets or zone, and mapped IPv4 unwrapped. Nothing for junk. */
export function parseAddress(text: string | undefined): string | undefined {
  if (text === undefined || text.length > MAX_LENGTH) return undefined
  const plain = text.startsWith(MAPPED) ? text.slice(MAPPED.length) : text
  if (isIPv4(plain)) return plain

  const [, bracketed, withPort, bare] = /^(?:\[(.*)\](?::\d+)?|([\d.]+):\d+|(.*))$/s.exec(text.trim()) ?? []
  const host = bracketed ?? withPort ?? bare ?? ''
  if (isIPv4(host)) return host
  const unzoned = host.replace(/%.*/s, '')
  return isIPv6(unzoned) && ipaddr.IPv6.isValid(unzoned) ? ipaddr.process(unzoned).toString() : undefined
}

/** Who an address stands for: one IPv6 customer holds a whole prefix. */
export function groupAddress(address: string, ipv6Prefix: number): string {
  if (!address.includes(':')) return address
  const parsed = ipaddr.IPv6.parse(address)
  const bytes = parsed.toByteArray()
  // These carry an IPv4 client, and a prefix would merge all such clients into one.
  if (parsed.match(NAT64)) return bytes.slice(12).join('.')
  if (parsed.match(SIX_TO_FOUR)) return bytes.slice(2, 6).join('.')
  if (ipv6Prefix === 128) return address
  const mask = ipaddr.IPv6.subnetMaskFromPrefixLength(ipv6Prefix).toByteArray()
  return `${ipaddr.fromByteArray(bytes.map((byte, i) => byte & (mask[i] ?? 0)))}/${ipv6Prefix}`
}

const NAT64 = ipaddr.IPv6.parseCIDR('64:ff9b::/96')
const SIX_TO_FOUR = ipaddr.IPv6.parseCIDR('2002::/16')

export function inRanges(address: string | undefined, ranges: readonly Range[] | undefined): boolean {
  if (address === undefined || !ranges?.length) return false
  const parsed = ipaddr.parse(address)
  return ranges.some(([network, length]) => network.kind() === parsed.kind() && parsed.match(network, length))
}

/** Reads a config's ranges: CIDRs, addresses or Express's names for ranges, with commas between them. */
export function parseRanges(value: unknown): Range[] {
  const fail = (part: unknown): never =>
    complain(`${show(part)} is not an address range. Write a CIDR such as "10.0.0.0/8", an address or "loopback".`)
  if (typeof value !== 'string') return fail(value)

  const parts = value.split(/[\s,]+/).filter(Boolean)
  if (parts.length === 0) fail(value)
  return parts
    .flatMap((part) => NAMED_RANGES.get(part.toLowerCase()) ?? part)
    .map((part) => {
      const [, host = '', digits] = /^([^/]*)(?:\/(\d{1,3}))?$/.exec(part) ?? []
      const network = ipaddr.parse(parseAddress(host) ?? fail(part))
      const bits = network.kind() === 'ipv4' ? 32 : 128
      const length = digits === undefined ? bits : Number(digits) - (bits === 32 && isIPv6(host) ? 96 : 0)
      return length >= 0 && length <= bits ? [network, length] : fail(part)
    })
}
