// These word numbers as placement/render/text.py does; a test holds the two together.

const formats = [0, 1, 2].map(
  (digits) =>
    new Intl.NumberFormat("en-US", {
      minimumFractionDigits: digits,
      maximumFractionDigits: digits,
      roundingMode: "halfEven",
    }),
);
const threeFigures = (value) => formats[value < 9.995 ? 2 : value < 99.95 ? 1 : 0].format(value);

export const formatCount = (count) => formats[0].format(count);

export function formatUs(us) {
  if (us == null) return "-";
  if (us < 999.5) return `${formatCount(us)} µs`;
  return us < 999500 ? `${threeFigures(us / 1e3)} ms` : `${threeFigures(us / 1e6)} s`;
}

export function formatBytes(count) {
  if (count == null) return "-";
  for (const [unit, size] of Object.entries({ GB: 1e9, MB: 1e6, kB: 1e3 })) {
    if (count >= size * 0.9995) {
      return `${(count / size).toFixed(count < 99.95 * size ? 1 : 0)} ${unit}`;
    }
  }
  return `${formatCount(count)} B`;
}

export function formatShare(share) {
  if (share == null) return "-";
  if (share > 0 && share < 0.005) return "<1%";
  return share >= 0.995 && share < 1 ? ">99%" : `${formatCount(share * 100)}%`;
}

export function plural(count, one, many = `${one}s`) {
  return `${formatCount(count)} ${count === 1 ? one : many}`;
}
