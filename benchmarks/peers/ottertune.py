"""OtterTune's method (Van Aken et al., SIGMOD 2017): Lasso picks the knobs, and a Gaussian process their values.

Its workload mapping is left out, because here it is given the runs of the right workload.
"""

import warnings

import numpy as np
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.linear_model import lars_path

_KNOBS = 12
_RUNS_FOR_THE_KERNEL = 250

warnings.simplefilter("ignore", ConvergenceWarning)


class OtterTune:
    def __init__(self, actions, rewards):
        standard = (actions - actions.mean(axis=0)) / np.maximum(actions.std(axis=0), 1e-9)
        _, _, path = lars_path(np.hstack([standard, standard**2 - 1]), rewards - rewards.mean(), method="lasso")
        entered = np.where(path.any(axis=1), (path != 0).argmax(axis=1), np.inf).reshape(2, -1).min(axis=0)
        self._knobs = entered.argsort()[:_KNOBS]
        self._actions, self._rewards, self._own = list(actions[:, self._knobs]), list(rewards), []
        kernel = ConstantKernel() * RBF(1.0) + WhiteKernel(0.1)
        sample = self._actions[:_RUNS_FOR_THE_KERNEL], self._rewards[:_RUNS_FOR_THE_KERNEL]
        self._kernel = GaussianProcessRegressor(kernel, normalize_y=True).fit(*sample).kernel_

    def tell(self, action, reward):
        self._own.append(reward)
        self._actions.append(action[self._knobs])
        self._rewards.append(reward)

    def pick(self, actions):
        process = GaussianProcessRegressor(self._kernel, optimizer=None, normalize_y=True)
        mean, deviation = process.fit(self._actions, self._rewards).predict(actions[:, self._knobs], return_std=True)
        margin = (mean - max(self._own)) / deviation
        return int(np.argmax(deviation * (margin * norm.cdf(margin) + norm.pdf(margin))))
