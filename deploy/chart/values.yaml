# Put the values that you change in a file of your own, and name it in DOWNWIND_VALUES. See docs/clusters.md.

# Built from deploy/Dockerfile. `downwind run --cluster k8s` sets it.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []
# An existing service account, for a cloud's workload identity.
serviceAccountName: ""
nodeSelector: {}
tolerations: []
# More environment for the pods that run Downwind's image: plain values, and the names of existing Secrets.
env: {}
envFromSecrets: []

job:
  # The arguments of `downwind`, such as [run, s3://bucket/study.yaml]. `downwind run --cluster k8s` sets them.
  # While there are none, there is no Job, and Dask and Ray are scaled to zero.
  args: []
  # The variables that the study's catalog reads. They are kept in a Secret.
  env: {}
  resources: {requests: {cpu: 250m, memory: 1Gi}, limits: {cpu: 2, memory: 8Gi}}

dask:
  # An existing scheduler, such as tcp://scheduler:8786, in place of the bundled cluster.
  address: ""
  workers: 2
  threads: 1
  scheduler:
    resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {cpu: 1, memory: 4Gi}}
  worker:
    resources: {requests: {cpu: 250m, memory: 512Mi}, limits: {cpu: 1, memory: 4Gi}}

ray:
  # An existing head, such as head:6379, in place of the bundled cluster.
  address: ""
  workers: 2
  # The trials that one worker runs at a time.
  cpus: 1
  head:
    resources: {requests: {cpu: 100m, memory: 512Mi}, limits: {cpu: 1, memory: 4Gi}}
  worker:
    resources: {requests: {cpu: 250m, memory: 512Mi}, limits: {cpu: 1, memory: 4Gi}}

mlflow:
  # An existing tracking server, in place of the bundled MLflow and PostgreSQL.
  url: ""
  workers: 1
  resources: {requests: {cpu: 100m, memory: 512Mi}, limits: {cpu: 2, memory: 2Gi}}

postgres:
  # A Secret whose key `url` is postgresql+psycopg2://USER:PASSWORD@HOST/DATABASE, in place of the bundled server.
  existingSecret: ""
  image: docker.io/library/postgres:18
  storage: 5Gi
  storageClass: ""
  resources: {requests: {cpu: 50m, memory: 128Mi}, limits: {cpu: 1, memory: 1Gi}}

s3:
  # Your own bucket, or BUCKET/PREFIX, in place of the bundled SeaweedFS.
  bucket: ""
  # Its server, if that is not AWS.
  endpoint: ""
  region: us-east-1
  # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Leave it out under workload identity.
  existingSecret: ""
  image: docker.io/chrislusf/seaweedfs:4.18
  storage: 50Gi
  storageClass: ""
  resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {cpu: 2, memory: 2Gi}}

serving:
  # Serve the champions of the last study that ran, at http://downwind-serving:8080 inside the cluster.
  enabled: false
  replicas: 1
  # The arguments of `downwind serve`, and their variables. `downwind run --cluster k8s` sets them.
  args: []
  env: {}
  # Changing it restarts the pods, so that they load new champions.
  revision: ""
  resources: {requests: {cpu: 100m, memory: 512Mi}, limits: {cpu: 1, memory: 4Gi}}

networkPolicy:
  enabled: true
  # Who else may reach MLflow and S3, as NetworkPolicy peers: the pods of an existing Dask or Ray cluster, or a notebook.
  clients: []
  # Who may reach the serving endpoint; by default, the pods of this namespace.
  servingClients: [{podSelector: {}}]
