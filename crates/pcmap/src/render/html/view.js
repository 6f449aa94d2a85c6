
// Shows the view that the address names. Every choice goes through the address, so that a link, Back
// and reload all agree: #rank12 or #group-1, then /site-2 or /site-none, then /warp-DEVICE.SM.SLOT.
const ADDRESS = /^#?(.*?)(?:\/site-(\d+|none))?(?:\/warp-([\d.]+))?$/;

const sections = all("section");
const notice = document.getElementById("notice");
const cells = document.getElementById("cells").dataset;
const ranks = readRanks(cells);
const pageTitle = document.title;

function decoded(text) {
    try {
        return decodeURIComponent(text);
    } catch {
        return text;
    }
}

// What the address names, and a `problem` if the page lacks some of that.
function resolve(hash) {
    const [, who, site, warp] = hash.match(ADDRESS);
    const group = who ? sections.find((section) => section.id === who) : sections[0];
    if (group) return { section: group, who: group.id, site, warp };
    const label = decoded(who);
    const rank = ranks.find((it) => it.address === who) ?? ranks.find((it) => it.label === label);
    if (!rank) {
        const why = cells.names === undefined ? ": its labels are too many to hold" : "";
        return { problem: `This page has no rank or group “${label}”${why}.` };
    }
    if (rank.isMissing) return { rank, problem: `${rank.label} has no snapshot.` };
    const section = sections[rank.group];
    if (section) return { rank, section, who: rank.address, site, warp };
    return { rank, problem: `${rank.label} is in a group that this page leaves out. --json lists it.` };
}

// Opens one site of a section, and gives that with the warp's cell.
function showSection(view) {
    const { section, rank, who } = view;
    const sites = all(".site", section);
    for (const map of all(".sms:empty", section)) drawWarps(map, sites);
    const member = section.querySelector(".member");
    if (member) {
        const example = section.dataset.example;
        member.hidden = !rank || rank.label === example;
        member.textContent = `${rank?.label} is in this group. The counts, addresses and warps below are those of ${example}.`;
    }
    const site = sites[view.site ?? 0];
    sites.forEach((it) => (it.open = it === site));
    const warp = view.warp && section.querySelector(`[data-warp="${view.warp}"]`);
    if (view.warp && !warp) view.problem = `This group has no warp ${view.warp}.`;
    if (view.site && view.site !== "none" && !site) view.problem = `The page has no site ${view.site} for this group.`;
    // A site that was chosen by itself shows where its warps are.
    const isSiteChosen = Boolean(site && view.site && !view.warp);
    for (const link of all("a[data-site]", section)) {
        const { site, sites, warp } = link.dataset;
        link.setAttribute("href", `#${who}/site-${site}${warp ? `/warp-${warp}` : ""}`);
        if (warp) link.classList.toggle("dimmed", isSiteChosen && !sites.split(" ").includes(view.site));
    }
    const links = site ? all(`:is(.graph, .legend) [data-site="${sites.indexOf(site)}"]`, section) : [];
    return { site, warp, marked: [warp, ...links, document.querySelector(`nav [href="#${section.id}"]`)] };
}

function show() {
    const view = resolve(location.hash);
    for (const section of sections) section.hidden = section !== view.section;
    const { site, warp, marked = [] } = view.section ? showSection(view) : {};
    for (const it of all("[aria-current]")) it.ariaCurrent = null;
    for (const it of [view.rank?.cell, ...marked].filter(Boolean)) {
        it.ariaCurrent = "true";
        if (it.hasAttribute("tabindex")) moveStop(it);
    }
    notice.hidden = !view.problem;
    notice.textContent = view.problem ? `${view.problem} ` : "";
    if (view.problem) add(notice, "a", { href: "#", textContent: "Show the report from its start" });
    document.title = view.rank && ranks.length > 1 ? `${view.rank.label}: ${pageTitle}` : pageTitle;

    if (view.problem) return notice.scrollIntoView({ block: "nearest" });
    if (!location.hash) return scrollTo(0, 0);
    if (!view.site) view.section.scrollIntoView();
    if (warp) warp.scrollIntoView({ block: "nearest" });
    // As much of a chosen site as fits, and in any case its first row.
    if (view.site) site?.scrollIntoView({ block: "nearest" });
    site?.firstChild.scrollIntoView({ block: "nearest" });
}

function go(hash) {
    if (hash !== (location.hash || "#")) history.pushState(null, "", hash);
    show();
}

async function copy(button) {
    const source = button.dataset.copies ? document.querySelector(button.dataset.copies) : button.previousSibling;
    button.dataset.label ??= button.textContent;
    try {
        await navigator.clipboard.writeText(source.textContent);
        button.textContent = "Copied";
    } catch {
        // A page that is served over plain HTTP has no clipboard.
        source.closest("details")?.setAttribute("open", "");
        source.scrollIntoView({ block: "nearest" });
        getSelection().selectAllChildren(source);
        button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = button.dataset.label), 2000);
}

document.onclick = (event) => {
    const target = event.target.closest("a[href], button, .site > summary");
    if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
    if (target.matches("[data-copies]")) return void copy(target);
    if (target.matches(".to-ranks")) return document.querySelector("#ranks [tabindex='0']").focus();
    event.preventDefault();
    if (target.matches("summary")) {
        const { id, open } = target.parentNode;
        return go(`#${resolve(location.hash).who}/site-${open ? "none" : id.split("-").at(-1)}`);
    }
    go(target.getAttribute("href"));
    // On a map the focus stays, so that the arrow keys go on from there.
    if (!target.hasAttribute("tabindex")) {
        document.querySelector("section:not([hidden]) .site[open] > summary")?.focus({ preventScroll: true });
    }
};

for (const link of all("section a[href]")) link.dataset.site = link.hash.split("-").at(-1);
for (const map of all("#ranks")) drawRanks(map, ranks);
document.body.classList.add("scripted");
history.scrollRestoration = "manual";
onhashchange = show;
show();
