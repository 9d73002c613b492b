const [words, flag, shown] = ["words", "flag", "shown"].map((id) => document.getElementById(id));
const features = [...document.querySelectorAll(".feature")];

function filter() {
  const wanted = words.value.toLowerCase().split(/\s+/);
  for (const feature of features) {
    const hasFlag = !flag.value || feature.dataset.flags.split(" ").includes(flag.value);
    feature.hidden = !(hasFlag && wanted.every((word) => feature.dataset.text.includes(word)));
  }
  const count = features.filter((feature) => !feature.hidden).length;
  shown.value = count ? `${count} of ${features.length}` : "No feature matches";
}

function reveal(hash) {
  const feature = document.getElementById(decodeURIComponent(hash.slice(1)));
  if (!features.includes(feature)) return;
  if (feature.hidden) {
    words.value = flag.value = "";
    filter();
  }
  feature.open = true;
  feature.scrollIntoView();
}

words.addEventListener("input", filter);
flag.addEventListener("change", filter);
addEventListener("hashchange", () => reveal(location.hash));
// A second click on one link changes no hash.
addEventListener("click", (event) => reveal(event.target.closest("a")?.getAttribute("href") ?? ""));
filter();
reveal(location.hash);
