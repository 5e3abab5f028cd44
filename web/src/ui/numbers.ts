/** Numbers as people read and type them. */

export const percent = (share: number) => `${Math.round(100 * share)}%`;
const rounded = (value: number) => value.toLocaleString("en", { maximumSignificantDigits: 3 });
export const length = (metres: number) => (metres < 1 ? `${rounded(100 * metres)} cm` : `${rounded(metres)} m`);
export const fileSize = (bytes: number) =>
  bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB` : `${rounded(bytes / 1e6)} MB`;

export function duration(seconds: number) {
  return seconds < 90 ? `${Math.max(5, 5 * Math.round(seconds / 5))} s` : `${Math.round(seconds / 60)} min`;
}

/** An amount above zero, with a decimal point or comma, and perhaps its unit. What could be read two ways is refused. */
export function readAmount(typed: string, unit: string) {
  const text = typed.trim().replace(new RegExp(`\\s*${unit}$`), "");
  if (/^[1-9]\d{0,2},\d{3}$/.test(text))
    throw new Error(`“${text}” can be read in two ways. Write ${text.replace(",", "")} or ${text.replace(",", ".")}.`);
  const amount = /^\d*[.,]?\d*$/.test(text) ? Number(text.replace(",", ".")) : NaN;
  if (!(amount > 0)) throw new Error(`“${typed.trim()}” is not a number of ${unit} above zero. Write it as in 19.1.`);
  return amount;
}
