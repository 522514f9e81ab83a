"""Speed against peers and against the bare model: python -m benchmarks --help"""

import os

# Some releases of lightly look for a newer one over the network when they are imported.
os.environ["LIGHTLY_DID_VERSION_CHECK"] = "True"
