EPFORGE_1 {
 global:
  CreateEpFactories;
  EpforgeGetBuildInfo;
  GetFunctionEntryByName;
  ReleaseEpFactory;
 local:
  *;
};
