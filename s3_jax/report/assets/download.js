// The "Save table" button, which downloads the corrected table.

const DOWNLOAD_NAME = "corrected.csv";
let downloadUrl;

function saveTable() {
  runWithAllSamples(() => {
    URL.revokeObjectURL(downloadUrl);
    downloadUrl = URL.createObjectURL(createCorrectedTable());
    createElement("a", { href: downloadUrl, download: DOWNLOAD_NAME }).click();
    showToast(describeSavedTable());
  });
}

function describeSavedTable() {
  const { relabelledCount, leftOutCount } = countCorrections();
  const message =
    `${DOWNLOAD_NAME}: ${formatCount(summary.sampleCount, "row")}, ` +
    `${formatNumber(relabelledCount)} relabelled and ${formatNumber(leftOutCount)} left out.`;
  const unverifiedCount = unverifiedSamples.size;
  if (!unverifiedCount) return message;
  return `${message} Not applied: ${formatCount(unverifiedCount, "unverified decision")}.`;
}

getElement("save").onclick = saveTable;
getElement("save").disabled = false;
