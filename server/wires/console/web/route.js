// All that a page shows follows from its address, #/CLUSTER/PAGE/ID?OPTIONS, so it can be shared.

/** @typedef {{cluster: string, page: string, id: string, options: URLSearchParams}} Route */

/** @param {string} part */
function decode(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

/** @returns {Route} */
export function currentRoute() {
  const [path = "", query] = location.hash.slice(2).split("?");
  const [cluster = "", page = "", id = ""] = path.split("/").map(decode);
  return { cluster, page, id, options: new URLSearchParams(query) };
}

/** to(CLUSTER, PAGE, ID) is a page's address. @param {string[]} parts */
export const to = (...parts) => `#/${parts.filter(Boolean).map(encodeURIComponent).join("/")}`;

/**
 * The same page with one option changed, at the start of its list.
 * @param {Route} route
 * @param {string} name
 * @param {string} value Empty to remove it.
 */
export function withOption(route, name, value) {
  const options = new URLSearchParams(route.options);
  options.delete("after");
  if (value) options.set(name, value);
  else options.delete(name);
  const query = options.toString();
  return to(route.cluster, route.page, route.id) + (query && `?${query}`);
}
