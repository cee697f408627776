# Every default, for the command line and the Python API alike.
# `auto` takes its value from conf/family/, by the observation and action spaces.
# Steps are agent steps, summed over environments.
defaults:
  - _self_
  - env: cartpole
  - head: quantile
  - risk: mean
  - encoder: auto
  - memory: none
  - logger: local
  - preset: none
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

algorithm: auto        # dqn for discrete actions; actor_critic or cem for a Box
dataset: null          # logged episodes: a table, a Minari dataset or a run directory; or {path: ..., columns: ...}
steps: auto
seed: 0
num_seeds: 1           # train this many consecutive seeds together, each in its own run directory under root
gamma: 0.99
num_envs: auto
batch_size: auto
warmup_steps: auto     # steps of random actions before the first update
update_every: auto     # environment steps per gradient update
n_step: auto
cut_traces: auto       # end an n-step return at the first action that differs from today's policy (true;
                       # Watkins 1989), at the first that was exploratory (exploration), or never (false)

target:
  every: auto          # steps between copies to the target network
  blend: auto          # below 1, Polyak averaging with this coefficient (tau) at every update
  double: auto         # double Q-learning: the online network selects the next action
  munchausen: false
  bonus_network: target  # target or online: the network whose policy gives the Munchausen bonus
  ensemble: auto       # of several critics: their mixture, the one with the min mean, or the truncated mixture
  truncation: 0.08     # the highest fraction of the mixture that `truncated` drops
  entropy: auto        # add SAC's entropy bonus to the target

optimizer:
  lr: auto
  decay_steps: auto    # the rate is lr / (1 + steps / decay_steps); null decays it linearly over the run
  final_lr_ratio: auto # the lowest learning rate, as a fraction of lr
  average: auto        # act by a moving average of the weights over this fraction of the updates; 0 disables it
  eps: auto
  max_norm: auto       # the maximum gradient norm; null disables clipping
  weight_decay: auto   # decoupled, as in AdamW

explore:
  epsilon: auto        # the final epsilon of epsilon-greedy exploration, which starts at 1
  steps: auto          # the length of the linear decay; null for a fifth of the run
  noise: auto          # Box actions: the standard deviation of Gaussian noise, in half ranges

replay:
  capacity: auto       # in observations, split evenly among the environments; auto fits the run and the memory
  max_capacity: null   # the upper bound of an automatic capacity; null takes it from conf/family/
  priority: auto       # prioritized replay's exponent (alpha); 0 samples uniformly
  priority_source: loss  # loss, or td_error: the mean absolute TD error over pairs of predicted and target atoms
  correction: auto     # the initial importance-sampling exponent (beta)
  final_correction: 1.0  # beta is annealed linearly to this value
  device: auto         # auto: the network's device if the buffer fits there, else cpu

network:
  hidden: auto         # units in the head's hidden layer; a dueling head has two such layers
  depth: 2             # Box actions: the hidden layers of each critic, and of the actor
  critics: auto        # Box actions: the size of the ensemble
  dueling: auto
  noisy: false
  noise_scale: 0.5     # the initial standard deviation of a noisy layer's weights, times sqrt(inputs)
  layer_norm: auto
  shift: auto          # the maximum DrQ random shift, in pixels, applied to half of each batch
  rescale: true        # normalize returns adaptively, preserving the outputs (PopArt)
  anchor_mean: auto    # learn the mean of a quantile, categorical or mmd head by squared error
  precision: auto      # float32, bfloat16, or fastest: bfloat16 where the hardware supports it

actor:                 # algorithm=actor_critic
  hidden: 128
  every: 2             # critic updates for each of the actor's
  temperature: 0.01    # the initial weight of the entropy bonus, in normalized returns; 0 makes it deterministic
  entropy: -0.5        # the entropy for each action entry toward which the temperature is tuned

cem:                   # algorithm=cem: the cross-entropy method
  rounds: 3
  samples: 16          # actions scored in each round
  elites: 4            # the best of them, to which the next round is fitted

offline:               # with a dataset
  fraction: 1.0        # the dataset's part of each batch; below 1, the agent also acts in `env`
  weight: auto         # of the logging policy's log-likelihood in an action's score, in normalized returns
  min_ratio: 0.03      # discrete actions: exclude those logged less often than this, relative to the likeliest
  conservatism: 0.0    # discrete actions: the weight of CQL's penalty
  estimate_updates: null  # the `updates` of evaluate_offline, which scores a run that has no environment

prediction:            # fits the return distribution of the acting policy, when it is first needed after training
  updates: auto        # the most gradient updates of a fit; 0 predicts with the control critic
  window: 0.33         # the fraction of the steps, newest first, that it is fitted to
  batch_size: auto
  lr: auto

eval:
  every: auto
  episodes: auto       # 0 disables evaluation; auto adds episodes to the final one, for the risk level
  epsilon: auto
  max_steps: auto      # the time limit if an environment declares none; your own first gets 10 times the default

device: auto           # auto: CUDA if it is available
capture: true          # run the updates and acting as CUDA graphs, or on a CPU from a recording
threads: auto          # torch's CPU threads; null leaves the count unchanged
workers: 0             # subprocesses for Gymnasium environments, or Atari's threads (0: cores - 2, at least 2)

root: runs
run_dir: null          # null: a directory under root, named from the settings. An existing run supplies omitted keys
label: null            # the agent's name in reports; null names it by the settings that a sweep varies
log:
  every: auto
checkpoint:
  every: auto
  replay: true         # false saves disk space; a resumed run then repeats the warm-up

# Runs have their own directories, so Hydra's output is minimal.
hydra:
  run:
    dir: .
  sweep:
    dir: ${expanduser:${root}}/.sweeps/${now:%Y-%m-%d_%H-%M-%S}
    subdir: .
  output_subdir: null
  job:
    name: distrl
    chdir: false
  callbacks:
    validate_jobs:
      _target_: distrl_torch.cli.sweeps.ValidateJobs
